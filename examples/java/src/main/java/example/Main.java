package example;

import com.fasterxml.jackson.databind.node.ObjectNode;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;

public final class Main {
    public static void main(String[] args) throws Exception {
        if (args.length == 2 && args[0].equals("propose")) {
            System.exit(propose(Json.MAPPER.readValue(args[1], ObjectNode.class)));
        } else if (args.length == 1 && args[0].equals("verify")) {
            serve("worker", "verify", gate -> new Verifier(gate, tools()));
        } else if (args.length == 1 && args[0].equals("execute")) {
            serve("executor", "answer", gate -> new Executor(gate, tools()));
        } else {
            System.err.println("usage: propose JSON | verify | execute");
            System.exit(2);
        }
    }

    private static Map<String, Tool> tools() {
        return Map.of("issue_voucher", new Vouchers());
    }

    private static int propose(ObjectNode proposal) throws Exception {
        try (var gate = new Gate()) {
            var ending = Agent.propose(gate, proposal, Duration.ofMinutes(10));
            System.out.writeBytes(Json.MAPPER.writeValueAsBytes(ending));
            System.out.println();
            return ending.path("route").asText().equals("answer") ? 0 : 3;
        }
    }

    private static void serve(String role, String route, Function<Gate, Gate.Handler> handler) throws Exception {
        var closed = new CompletableFuture<Void>();
        try (var gate = new Gate()) {
            Runtime.getRuntime().addShutdownHook(new Thread(() -> { // on SIGTERM or Ctrl-C
                gate.stop();
                closed.join();
            }));
            gate.serve(role, route, handler.apply(gate));
        } finally {
            closed.complete(null);
        }
    }
}
