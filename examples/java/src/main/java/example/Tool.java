package example;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.Optional;

/** One kind of action. Give each call a time limit. `key` is the same in `run` and in `tookEffect`. */
interface Tool {
    /** For `run` to throw where that is certain. Any other exception leaves the effect unknown. */
    final class NothingHappened extends Exception {
        NothingHappened(String why) {
            super(why);
        }
    }

    /** Why the action is wrong, if it is. Throws if it cannot tell. */
    Optional<String> objection(JsonNode action) throws Exception;

    void run(JsonNode action, String key) throws Exception;

    boolean tookEffect(String key) throws Exception;
}
