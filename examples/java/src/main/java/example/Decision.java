package example;

import com.fasterxml.jackson.databind.JsonNode;
import java.time.Instant;
import java.time.format.DateTimeParseException;
import java.util.Optional;

/** A record of `answer` or `verify`. Its proposal is the current version, which a reviewer may have edited. */
record Decision(
        String id, String agent, String operation, String reason, String digest, Instant expiry, JsonNode proposal) {

    /** Empty for anything but a decision of this route. Fields that it does not know are ignored. */
    static Optional<Decision> of(JsonNode fields, String route) {
        String id = fields.path("decision_id").asText(), digest = fields.path("digest").asText();
        boolean isDecision = fields.path("format").asText().equals("1")
                && fields.path("route").asText().equals(route)
                && id.matches("[\\w-]{1,100}")
                && digest.matches("sha256:[0-9a-f]{64}")
                && fields.path("proposal").isObject();
        if (!isDecision) return Optional.empty();
        JsonNode expiry = fields.path("expires_at");
        try {
            return Optional.of(new Decision(
                    id,
                    fields.path("agent").asText(),
                    fields.path("operation").asText(),
                    fields.path("reason").asText(),
                    digest,
                    expiry.isNull() ? Instant.MAX : Instant.parse(expiry.asText()),
                    fields.path("proposal")));
        } catch (DateTimeParseException error) {
            return Optional.empty();
        }
    }

    JsonNode action() {
        return proposal.path("action");
    }

    String tool() {
        return action().path("name").asText();
    }

    boolean hasExpired() {
        return !Instant.now().isBefore(expiry);
    }
}
