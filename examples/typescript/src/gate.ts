import { createPrivateKey, randomUUID, sign } from "node:crypto";
import { readFileSync } from "node:fs";
import Kafka from "@confluentinc/kafka-javascript";
import { stringify } from "lossless-json";
import { type Decision, decisionOf } from "./decision.js";
import { type Fields, read } from "./json.js";

const {
  GATE_BOOTSTRAP = "127.0.0.1:9092",
  GATE_PREFIX: prefix = "gate.",
  GATE_AGENT: agent = "shop-assistant",
  GATE_WORKER_NAME: worker = "vouchers",
  GATE_KEY_FILE,
  KAFKA_CONFIG,
} = process.env;

const key = GATE_KEY_FILE === undefined ? undefined : createPrivateKey(readFileSync(GATE_KEY_FILE));
const connection: Kafka.GlobalConfig = {
  "bootstrap.servers": GATE_BOOTSTRAP,
  // TLS, SASL and whatever else the cluster needs
  ...(KAFKA_CONFIG === undefined ? {} : JSON.parse(readFileSync(KAFKA_CONFIG, "utf8"))),
};

const TIMEOUT_MS = 60_000;
const { ERRORS } = Kafka.CODES;
const REBALANCING = [
  ERRORS.ERR_REBALANCE_IN_PROGRESS,
  ERRORS.ERR_ILLEGAL_GENERATION,
  ERRORS.ERR_UNKNOWN_MEMBER_ID,
  ERRORS.ERR__ASSIGNMENT_LOST,
];

/** The gate made a dead letter of our message. */
export class Refused extends Error {
  readonly code: unknown;

  constructor(letter: Fields) {
    super(`${letter.code}: ${letter.error}`);
    this.code = letter.code;
  }
}

/** The gate's topics, for one agent. Await each `ask` before the next. */
export class Gate {
  private replies?: Kafka.KafkaConsumer;

  private constructor(
    private readonly role: string,
    private readonly producer: Kafka.HighLevelProducer,
  ) {}

  static async open(role: "agent" | "worker" | "executor"): Promise<Gate> {
    const producer = new Kafka.HighLevelProducer({
      ...connection,
      "enable.idempotence": true,
      acks: -1,
      partitioner: "murmur2_random", // Java's, which the gate uses too
    });
    return new Gate(role, await connected(producer));
  }

  result(decision: Decision, status: "started" | "done" | "failed" | "unknown", more: Fields = {}): Fields {
    return { id: randomUUID(), decision_id: decision.id, status, worker, ...more };
  }

  /** Returns the bytes that it sent, once the broker has acknowledged them. */
  async send(topic: string, message: Fields): Promise<Buffer> {
    const value = Buffer.from(stringify({ ...message, agent, sent_at: new Date().toISOString() })!);
    const signature = key && sign(null, Buffer.concat([Buffer.from(`metagate-v1\n${topic}\n`), value]), key);
    const headers = signature ? [{ "gate-signature": signature.toString("base64") }] : [];
    // The key keeps an agent's messages in order.
    await promised((done) => this.producer.produce(prefix + topic, null, value, agent, null, headers, done));
    return value;
  }

  /** Sends a message, and returns the first record about our agent on `replyTopics` that is its reply. */
  async ask(
    topic: string,
    message: Fields,
    replyTopics: string[],
    isReply: (fields: Fields) => boolean,
    waitMs: number,
  ): Promise<Fields> {
    // The client wants a group's name even here, where it joins none.
    const replies = (this.replies ??= await this.consumer("replies", { "fetch.wait.max.ms": 50 }));
    await listenFromNow(replies, [...replyTopics, "dead-letter"]); // before sending, or a quick reply would be missed
    try {
      const sent = (await this.send(topic, message)).toString("base64");
      for (const end = Date.now() + waitMs; Date.now() < end; ) {
        for (const record of await poll(replies)) {
          const fields = read(record.value);
          if (record.topic === `${prefix}dead-letter`) {
            // By its bytes, since another sender may have used the same id.
            if (fields.value_base64 === sent) throw new Refused(fields);
          } else if (fields.agent === agent && isReply(fields)) {
            return fields;
          }
        }
      }
      throw new Error(`the gate did not reply to ${message.id} in ${waitMs / 1000} s`);
    } finally {
      replies.unassign();
    }
  }

  /** Hands our agent's decisions to `handle`, until `stop`. If that throws, its decision comes again. */
  async serve(route: string, handle: (decision: Decision) => Promise<void>, stop: AbortSignal): Promise<void> {
    const consumer = await this.consumer(`${route}.${agent}.${worker}`);
    try {
      await partitionsOf(consumer, route); // or a wrong prefix would look like an idle topic
      consumer.subscribe([prefix + route]);
      while (!stop.aborted) {
        for (const record of await poll(consumer)) {
          const decision = decisionOf(read(record.value), route);
          if (!decision) {
            console.error(`skipped ${route}-${record.partition}@${record.offset}: not a decision`);
          } else if (decision.agent === agent) {
            await handle(decision);
          }
          try {
            consumer.commitMessageSync(record);
          } catch (error) {
            if (!REBALANCING.includes((error as Kafka.LibrdKafkaError).code)) throw error;
            console.warn("the group is rebalancing, so a decision may come again");
          }
        }
      }
    } finally {
      await promised((done) => consumer.disconnect(done));
    }
  }

  async close(): Promise<void> {
    for (const client of [this.replies, this.producer]) {
      if (client) await promised((done) => client.disconnect(done));
    }
  }

  private async consumer(group: string, more: Kafka.ConsumerGlobalConfig = {}): Promise<Kafka.KafkaConsumer> {
    const consumer = new Kafka.KafkaConsumer({
      ...connection,
      ...more,
      "group.id": `${prefix}clients.${this.role}.${group}`,
      "isolation.level": "read_committed", // or it would show decisions that were rolled back
      "enable.auto.commit": false,
      "auto.offset.reset": "earliest",
    });
    consumer.setDefaultConsumeTimeout(200);
    return connected(consumer);
  }
}

function promised<T>(call: (done: (error: unknown, value?: T) => void) => void): Promise<T> {
  return new Promise((resolve, reject) => call((error, value) => (error ? reject(error) : resolve(value as T))));
}

async function connected<C extends Kafka.Client<"event.error">>(client: C): Promise<C> {
  client.on("event.error", (error) => console.error(`Kafka: ${error.message}`));
  await promised((done) => client.connect({ timeout: TIMEOUT_MS }, done));
  return client;
}

/** At most one record, so that a commit never passes unfinished work. */
function poll(consumer: Kafka.KafkaConsumer): Promise<Kafka.Message[]> {
  return promised((done) => consumer.consume(1, done));
}

async function partitionsOf(consumer: Kafka.KafkaConsumer, name: string): Promise<Kafka.TopicPartition[]> {
  const topic = prefix + name;
  const { topics } = await promised<Kafka.Metadata>((done) => consumer.getMetadata({ topic, timeout: TIMEOUT_MS }, done));
  const partitions = topics.find((it) => it.name === topic)?.partitions;
  if (!partitions?.length) throw new Error(`there is no topic ${topic}, or no ACL lets us read it`);
  return partitions.map(({ id }) => ({ topic, partition: id }));
}

async function listenFromNow(consumer: Kafka.KafkaConsumer, topics: string[]): Promise<void> {
  const latest: Kafka.TopicPartitionTime[] = [];
  for (const topic of topics) latest.push(...(await partitionsOf(consumer, topic)).map((it) => ({ ...it, offset: -1 })));
  // Assigning -1 itself would find the ends some time later, perhaps behind the reply.
  consumer.assign(await promised<Kafka.Assignment[]>((done) => consumer.offsetsForTimes(latest, TIMEOUT_MS, done)));
}
