import com.sun.net.httpserver.HttpServer;
import java.io.File;
import java.net.InetSocketAddress;
import java.security.KeyStore;
import javax.net.ssl.KeyManagerFactory;
import javax.net.ssl.SSLContext;
import javax.net.ssl.TrustManagerFactory;

/** Answers each request with what an upstream says over a new mutual TLS connection. Only /reload loads the stores again. */
public class MutualClient {
    private static final char[] PASSWORD = "changeit".toCharArray();
    private static volatile KeyManagerFactory keys;
    private static volatile TrustManagerFactory roots;

    /** Takes the keystore, the trust store, its own port and the upstream's. */
    public static void main(String[] args) throws Exception {
        load(args);
        var server = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[2])), 0);
        server.createContext("/", exchange -> {
            String answer;
            try {
                answer = exchange.getRequestURI().getPath().equals("/reload") ? load(args) : ask(Integer.parseInt(args[3]));
            } catch (Exception e) {
                answer = e.toString();
            }
            exchange.sendResponseHeaders(200, 0);
            exchange.getResponseBody().write(answer.getBytes());
            exchange.close();
        });
        server.start();
    }

    private static String load(String[] args) throws Exception {
        var newKeys = KeyManagerFactory.getInstance("PKIX");
        newKeys.init(KeyStore.getInstance(new File(args[0]), PASSWORD), PASSWORD);
        var newRoots = TrustManagerFactory.getInstance("PKIX");
        newRoots.init(KeyStore.getInstance(new File(args[1]), PASSWORD));
        keys = newKeys;
        roots = newRoots;
        return "loaded";
    }

    private static String ask(int port) throws Exception {
        // A context of its own has no session to resume.
        var context = SSLContext.getInstance("TLS");
        context.init(keys.getKeyManagers(), roots.getTrustManagers(), null);
        try (var socket = context.getSocketFactory().createSocket("127.0.0.1", port)) {
            socket.setSoTimeout(20_000);
            socket.getOutputStream().write("GET / HTTP/1.0\r\n\r\n".getBytes());
            return new String(socket.getInputStream().readAllBytes());
        }
    }
}
