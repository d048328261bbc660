import com.sun.net.httpserver.HttpServer;
import java.net.InetSocketAddress;
import java.nio.file.Path;
import java.nio.file.StandardWatchEventKinds;
import java.security.KeyStore;
import java.security.cert.X509Certificate;

/** Serves the subject of the certificate "ca" in a trust store, and loads the store again when it is replaced. */
public class TrustStore {
    private static volatile byte[] subject;

    public static void main(String[] args) throws Exception {
        var file = Path.of(args[0]);
        var watcher = file.getFileSystem().newWatchService();
        file.getParent().register(watcher, StandardWatchEventKinds.ENTRY_CREATE);
        load(file);

        var server = HttpServer.create(new InetSocketAddress("127.0.0.1", 8080), 0);
        server.createContext("/", exchange -> {
            var body = subject;
            exchange.sendResponseHeaders(200, body.length);
            exchange.getResponseBody().write(body);
            exchange.close();
        });
        server.start();

        while (true) {
            var key = watcher.take();
            if (key.pollEvents().stream().anyMatch(event -> file.getFileName().equals(event.context()))) {
                load(file);
            }
            key.reset();
        }
    }

    private static void load(Path file) throws Exception {
        var store = KeyStore.getInstance(file.toFile(), "changeit".toCharArray());
        subject = ((X509Certificate) store.getCertificate("ca")).getSubjectX500Principal().getName().getBytes();
    }
}
