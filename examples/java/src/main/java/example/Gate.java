package example;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyFactory;
import java.security.PrivateKey;
import java.security.Signature;
import java.security.spec.PKCS8EncodedKeySpec;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.Properties;
import java.util.UUID;
import java.util.concurrent.TimeoutException;
import java.util.function.Predicate;
import org.apache.kafka.clients.consumer.CommitFailedException;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.RebalanceInProgressException;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The gate's topics, for one agent and one thread. */
final class Gate implements AutoCloseable {
    interface Handler {
        void handle(Decision decision) throws Exception;
    }

    /** The gate made a dead letter of our message. */
    static final class Refused extends Exception {
        final String code;

        Refused(JsonNode letter) {
            super(letter.path("code").asText() + ": " + letter.path("error").asText());
            code = letter.path("code").asText();
        }
    }

    private static final Logger LOG = LoggerFactory.getLogger(Gate.class);
    private static final Duration POLL = Duration.ofMillis(200);

    private final String prefix = setting("GATE_PREFIX", "gate.");
    private final String agent = setting("GATE_AGENT", "shop-assistant");
    private final String worker = setting("GATE_WORKER_NAME", "vouchers");
    private final Properties connection = new Properties();
    private final PrivateKey key;
    private final KafkaProducer<byte[], byte[]> producer;
    private KafkaConsumer<byte[], byte[]> replies;
    private volatile boolean isStopping;

    Gate() throws Exception {
        connection.put("bootstrap.servers", setting("GATE_BOOTSTRAP", "127.0.0.1:9092"));
        if (System.getenv("KAFKA_CONFIG") != null) { // TLS, SASL and whatever else the cluster needs
            try (var file = Files.newBufferedReader(Path.of(System.getenv("KAFKA_CONFIG")))) {
                connection.load(file);
            }
        }
        key = System.getenv("GATE_KEY_FILE") == null ? null : readKey(Path.of(System.getenv("GATE_KEY_FILE")));
        var settings = (Properties) connection.clone();
        settings.put("enable.idempotence", "true");
        settings.put("acks", "all");
        producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
    }

    static String setting(String name, String otherwise) {
        return System.getenv().getOrDefault(name, otherwise);
    }

    ObjectNode result(Decision decision, String status) {
        return Json.object()
                .put("id", UUID.randomUUID().toString())
                .put("decision_id", decision.id())
                .put("status", status)
                .put("worker", worker);
    }

    /** Returns the bytes that it sent, once the broker has acknowledged them. */
    byte[] send(String topic, ObjectNode message) throws Exception {
        byte[] value = Json.MAPPER.writeValueAsBytes(
                message.put("agent", agent).put("sent_at", Instant.now().toString()));
        // With this key, the default partitioner keeps an agent's messages in order.
        var record = new ProducerRecord<>(prefix + topic, agent.getBytes(UTF_8), value);
        if (key != null) record.headers().add("gate-signature", sign(topic, value));
        producer.send(record).get();
        return value;
    }

    /** Sends a message, and returns the first record about our agent on `replyTopics` that is its reply. */
    JsonNode ask(String topic, ObjectNode message, List<String> replyTopics, Predicate<JsonNode> isReply, Duration wait)
            throws Exception {
        var topics = new ArrayList<>(replyTopics);
        topics.add("dead-letter");
        listenFromNow(topics); // before sending, or a quick reply would be missed
        String sent = Base64.getEncoder().encodeToString(send(topic, message));
        for (var end = Instant.now().plus(wait); Instant.now().isBefore(end); ) {
            for (var record : replies.poll(POLL)) {
                JsonNode fields = Json.read(record.value());
                if (record.topic().equals(prefix + "dead-letter")) {
                    // By its bytes, since another sender may have used the same id.
                    if (fields.path("value_base64").asText().equals(sent)) throw new Refused(fields);
                } else if (fields.path("agent").asText().equals(agent) && isReply.test(fields)) {
                    return fields;
                }
            }
        }
        throw new TimeoutException("the gate did not reply to " + message.get("id") + " in " + wait.toSeconds() + " s");
    }

    /** Hands our agent's decisions to `handler`, until `stop`. If the handler throws, its decision comes again. */
    void serve(String role, String route, Handler handler) throws Exception {
        var settings = consumerSettings();
        settings.put("group.id", prefix + String.join(".", "clients", role, route, agent, worker));
        settings.put("max.poll.records", "1"); // so that a commit never passes unfinished work
        try (var consumer = consumer(settings)) {
            partitionsOf(consumer, route); // or a wrong prefix would look like an idle topic
            consumer.subscribe(List.of(prefix + route));
            while (!isStopping) {
                for (var record : consumer.poll(POLL)) {
                    var decision = Decision.of(Json.read(record.value()), route);
                    if (decision.isEmpty()) {
                        LOG.error("skipped {}-{}@{}: not a decision", route, record.partition(), record.offset());
                    } else if (decision.get().agent().equals(agent)) {
                        handler.handle(decision.get());
                    }
                    try {
                        consumer.commitSync();
                    } catch (CommitFailedException | RebalanceInProgressException error) {
                        LOG.warn("the group is rebalancing, so a decision may come again");
                    }
                }
            }
        }
    }

    /** From any thread. The decision in hand is finished first. */
    void stop() {
        isStopping = true;
    }

    @Override
    public void close() {
        if (replies != null) replies.close();
        producer.close();
    }

    private void listenFromNow(List<String> topics) {
        if (replies == null) {
            var settings = consumerSettings();
            settings.put("fetch.max.wait.ms", "50"); // a fetch for the last reply holds up the first for the next
            replies = consumer(settings);
        }
        var partitions = topics.stream().flatMap(topic -> partitionsOf(replies, topic).stream()).toList();
        replies.assign(partitions);
        replies.endOffsets(partitions).forEach(replies::seek);
    }

    private List<TopicPartition> partitionsOf(KafkaConsumer<?, ?> consumer, String topic) {
        var partitions = consumer.partitionsFor(prefix + topic);
        if (partitions.isEmpty()) throw new IllegalStateException("there is no topic " + prefix + topic);
        return partitions.stream().map(it -> new TopicPartition(it.topic(), it.partition())).toList();
    }

    private Properties consumerSettings() {
        var settings = (Properties) connection.clone();
        settings.put("isolation.level", "read_committed"); // the default shows decisions that were rolled back
        settings.put("enable.auto.commit", "false");
        settings.put("auto.offset.reset", "earliest");
        settings.put("allow.auto.create.topics", "false");
        return settings;
    }

    private static KafkaConsumer<byte[], byte[]> consumer(Properties settings) {
        return new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
    }

    private static PrivateKey readKey(Path file) throws Exception {
        byte[] encoded = Base64.getMimeDecoder().decode(Files.readString(file).replaceAll("-----.*-----", ""));
        return KeyFactory.getInstance("Ed25519").generatePrivate(new PKCS8EncodedKeySpec(encoded));
    }

    private byte[] sign(String topic, byte[] value) throws Exception {
        var signature = Signature.getInstance("Ed25519");
        signature.initSign(key);
        signature.update(("metagate-v1\n" + topic + "\n").getBytes(UTF_8));
        signature.update(value);
        return Base64.getEncoder().encode(signature.sign());
    }
}
