package example;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpRequest.BodyPublishers;
import java.net.http.HttpResponse.BodyHandlers;
import java.time.Duration;
import java.util.Optional;

/** The part to replace: a tool that issues vouchers through a shop's HTTP API. */
final class Vouchers implements Tool {
    private final String shop = Gate.setting("SHOP_URL", "http://127.0.0.1:8099");
    private final HttpClient http = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();

    @Override
    public Optional<String> objection(JsonNode action) throws Exception {
        if (!isVoucher(action)) return Optional.of("A voucher needs a customer and an amount.");
        return exists(action.get("resource").asText()) ? Optional.empty() : Optional.of("There is no such customer.");
    }

    @Override
    public void run(JsonNode action, String key) throws Exception {
        if (!isVoucher(action)) throw new NothingHappened("a voucher needs a customer and an amount");
        var voucher = Json.object().put("key", key).put("customer", action.get("resource").asText());
        voucher.set("amount", action.get("amount"));
        var request = to("voucher").header("Content-Type", "application/json");
        int status = call(request.POST(BodyPublishers.ofString(voucher.toString())));
        if (status == 422) throw new NothingHappened("the shop refused the voucher");
        if (status != 201) throw new IOException("the shop answered " + status);
    }

    @Override
    public boolean tookEffect(String key) throws Exception {
        return exists("voucher/" + key);
    }

    /** The agent wrote the resource, and it goes into a URL. */
    private static boolean isVoucher(JsonNode action) {
        return action.path("resource").asText().matches("customer/[0-9]+") && action.path("amount").isNumber();
    }

    private boolean exists(String path) throws Exception {
        int status = call(to(path));
        if (status != 200 && status != 404) throw new IOException("the shop answered " + status);
        return status == 200;
    }

    private HttpRequest.Builder to(String path) {
        return HttpRequest.newBuilder(URI.create(shop + "/" + path)).timeout(Duration.ofSeconds(20));
    }

    private int call(HttpRequest.Builder request) throws Exception {
        var response = http.send(request.build(), BodyHandlers.ofInputStream());
        response.body().close(); // unread, since the time limit does not cover it
        return response.statusCode();
    }
}
