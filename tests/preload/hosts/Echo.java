// java Echo.java serve PORT: echoes one connection.
// java Echo.java call HOST PORT: copies standard input through the server to standard output.
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.ServerSocket;
import java.net.Socket;

public class Echo {
  public static void main(String[] words) throws IOException {
    if (words[0].equals("serve")) {
      try (var listener = new ServerSocket(Integer.parseInt(words[1])); var socket = listener.accept()) {
        socket.getInputStream().transferTo(socket.getOutputStream());
      }
      return;
    }
    try (var socket = new Socket(words[1], Integer.parseInt(words[2]))) {
      new Thread(() -> {
        try {
          System.in.transferTo(socket.getOutputStream());
          socket.shutdownOutput();
        } catch (IOException failure) {
          throw new UncheckedIOException(failure);
        }
      }).start();
      socket.getInputStream().transferTo(System.out);
    }
  }
}
