package example;

import com.fasterxml.jackson.databind.node.ObjectNode;
import java.util.Map;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Checks actions before their release, and finds out afterwards whether they took effect. */
record Verifier(Gate gate, Map<String, Tool> tools) implements Gate.Handler {
    private static final Logger LOG = LoggerFactory.getLogger(Verifier.class);

    @Override
    public void handle(Decision request) throws Exception {
        Tool tool = tools.get(request.tool());
        if (tool == null || request.hasExpired()) return;
        ObjectNode result = check(tool, request);
        if (!request.hasExpired()) gate.send("results", result);
    }

    private ObjectNode check(Tool tool, Decision request) {
        try {
            if (request.operation().equals("readback")) { // here `done` means that the action took effect
                return tool.tookEffect(request.digest())
                        ? gate.result(request, "done")
                        : gate.result(request, "failed").put("error", "the readback did not confirm it");
            }
            if (!request.reason().equals("verification_required")) { // a yes would vouch for the text too
                return gate.result(request, "failed").put("error", "this worker checks only actions");
            }
            var objection = tool.objection(request.action());
            return gate.result(request, "done").put("correct", objection.isEmpty()).put("reason", objection.orElse(null));
        } catch (Exception error) {
            LOG.error("the check failed on {}", request.id(), error);
            return gate.result(request, "failed").put("error", error.getClass().getSimpleName());
        }
    }
}
