import java.io.FileInputStream;
import java.nio.charset.StandardCharsets;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLSocket;
import javax.net.ssl.TrustManagerFactory;

/** Fetches a file twice, the second time with a ticket. Usage: Client PORT ISSUER */
public final class Client {
    private static final String REQUEST =
            "GET /hello.txt HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n";

    public static void main(String[] args) throws Exception {
        var sockets = trusting(args[1]).getSocketFactory();
        for (int i = 0; i < 2; i++) {
            try (var tls = (SSLSocket) sockets.createSocket("127.0.0.1", Integer.parseInt(args[0]))) {
                var parameters = tls.getSSLParameters();
                parameters.setEndpointIdentificationAlgorithm("HTTPS");
                tls.setSSLParameters(parameters);
                tls.getOutputStream().write(REQUEST.getBytes(StandardCharsets.US_ASCII));
                tls.getInputStream().transferTo(System.out);
            }
        }
        System.out.flush();
    }

    private static SSLContext trusting(String issuer) throws Exception {
        var store = KeyStore.getInstance(KeyStore.getDefaultType());
        store.load(null);
        try (var file = new FileInputStream(issuer)) {
            var certificate = CertificateFactory.getInstance("X.509").generateCertificate(file);
            store.setCertificateEntry("issuer", certificate);
        }
        var trust = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
        trust.init(store);
        var context = SSLContext.getInstance("TLS");
        context.init(null, trust.getTrustManagers(), null);
        return context;
    }
}
