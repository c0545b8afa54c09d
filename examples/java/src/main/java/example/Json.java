package example;

import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.cfg.JsonNodeFeature;
import com.fasterxml.jackson.databind.json.JsonMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;

/** JSON in which a number keeps all its digits, so that the amount paid is the amount released. */
final class Json {
    static final JsonMapper MAPPER = JsonMapper.builder()
            .enable(DeserializationFeature.USE_BIG_DECIMAL_FOR_FLOATS, DeserializationFeature.FAIL_ON_TRAILING_TOKENS)
            .disable(JsonNodeFeature.STRIP_TRAILING_BIGDECIMAL_ZEROES)
            .build();

    static ObjectNode object() {
        return MAPPER.createObjectNode();
    }

    /** A record's value. What cannot be read has no fields, so it matches nothing. */
    static JsonNode read(byte[] value) {
        if (value == null) return object();
        // With a schema registry, a zero byte and the schema's four-byte id come first.
        int start = value.length > 5 && value[0] == 0 ? 5 : 0;
        try {
            return MAPPER.readTree(value, start, value.length - start);
        } catch (IOException | NumberFormatException error) {
            return object();
        }
    }
}
