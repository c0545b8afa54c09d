package example;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.UUID;

/** Proposes, and waits for the ending. */
final class Agent {
    /** Time for the ending that the gate writes at the deadline to arrive. */
    private static final Duration GRACE = Duration.ofSeconds(60);

    /** Returns a decision on `answer` or `declined`. Nothing is released or started once `patience` has passed. */
    static JsonNode propose(Gate gate, ObjectNode proposal, Duration patience) throws Exception {
        // A new id each time, as the gate does not reply to a repeat. The action's idempotency_key makes retries safe.
        String id = UUID.randomUUID().toString();
        proposal.put("id", id).put("deadline", Instant.now().plus(patience).toString());
        return gate.ask(
                "proposals",
                proposal,
                List.of("answer", "declined"),
                ending -> ending.path("proposal_id").asText().equals(id),
                patience.plus(GRACE));
    }
}
