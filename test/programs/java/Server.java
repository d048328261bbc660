import com.sun.net.httpserver.HttpServer;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardWatchEventKinds;

/** Serves a file from memory, and reloads it when a WatchService reports an event for the name given. */
public class Server {
    private static volatile byte[] content;

    public static void main(String[] args) throws Exception {
        var file = Path.of(args[0]);
        var name = Path.of(args[1]);
        var watcher = file.getFileSystem().newWatchService();
        file.getParent().register(watcher, StandardWatchEventKinds.ENTRY_CREATE, StandardWatchEventKinds.ENTRY_MODIFY);
        content = Files.readAllBytes(file);

        var server = HttpServer.create(new InetSocketAddress("127.0.0.1", 8080), 0);
        server.createContext("/", exchange -> {
            var body = content;
            exchange.sendResponseHeaders(200, body.length);
            exchange.getResponseBody().write(body);
            exchange.close();
        });
        server.start();

        while (true) {
            var key = watcher.take();
            if (key.pollEvents().stream().anyMatch(event -> name.equals(event.context()))) {
                content = Files.readAllBytes(file);
            }
            key.reset();
        }
    }
}
