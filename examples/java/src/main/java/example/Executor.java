package example;

import com.fasterxml.jackson.databind.node.ObjectNode;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Runs each released action at most once, and tells the gate what came of it. */
record Executor(Gate gate, Map<String, Tool> tools) implements Gate.Handler {
    private static final Logger LOG = LoggerFactory.getLogger(Executor.class);
    private static final Duration START_WAIT = Duration.ofMinutes(2);

    @Override
    public void handle(Decision release) throws Exception {
        Tool tool = tools.get(release.tool());
        boolean isRunByItsProposer = release.proposal().path("metadata").has("gate.guarded");
        if (tool == null || isRunByItsProposer) return;
        ObjectNode result;
        try {
            start(release);
            result = run(tool, release);
        } catch (Gate.Refused refusal) {
            if (refusal.code.equals("not_applicable")) {
                LOG.warn("skipped {}: {}", release.id(), refusal.getMessage()); // it is settled, or forgotten
                return;
            }
            if (!refusal.code.equals("id_reused")) throw refusal; // our set-up is wrong, so the action must wait
            LOG.warn("{} was started before, so it is not run again", release.id());
            result = gate.result(release, "unknown").put("error", "an earlier delivery may have run it");
        }
        gate.send("results", result);
        LOG.info("reported {} as {}", release.id(), result.get("status").asText());
    }

    /** Every delivery asks under the same id, and the gate accepts only the first taker. */
    private void start(Decision release) throws Exception {
        String taker = UUID.randomUUID().toString();
        var request = gate.result(release, "started").put("id", "start-" + release.id()).put("taker", taker);
        gate.ask("results", request, List.of("receipts"), it -> it.path("taker").asText().equals(taker), START_WAIT);
    }

    private ObjectNode run(Tool tool, Decision release) {
        if (release.hasExpired()) return gate.result(release, "failed").put("error", "its deadline had passed");
        try {
            tool.run(release.action(), release.digest());
            return gate.result(release, "done");
        } catch (Exception error) {
            LOG.error("the tool failed on {}", release.id(), error);
            String status = error instanceof Tool.NothingHappened ? "failed" : "unknown";
            return gate.result(release, status).put("error", error.getClass().getSimpleName());
        }
    }
}
