import com.fasterxml.jackson.databind.ObjectMapper;
import io.confluent.connect.avro.AvroConverter;
import io.confluent.kafka.schemaregistry.ParsedSchema;
import io.confluent.kafka.schemaregistry.avro.AvroSchema;
import io.confluent.kafka.schemaregistry.client.CachedSchemaRegistryClient;
import io.confluent.kafka.schemaregistry.client.rest.exceptions.RestClientException;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.internals.BuiltInPartitioner;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.json.JsonConverter;

/**
 * Reads a topic as a Kafka Connect sink would, and prints one JSON line for each record.
 *
 * <p>Arguments: brokers, registry URL, topic.
 */
public class ConnectReader {
    private static final JsonConverter JSON = new JsonConverter();

    public static void main(String[] arguments) throws Exception {
        String topic = arguments[2];
        AvroConverter keys = new AvroConverter(new Registry(arguments[1]));
        AvroConverter values = new AvroConverter(new Registry(arguments[1]));
        keys.configure(Map.of("schema.registry.url", arguments[1]), true);
        values.configure(Map.of("schema.registry.url", arguments[1]), false);
        JSON.configure(Map.of("schemas.enable", false, "decimal.format", "NUMERIC"), false);

        Map<String, Object> settings =
                Map.of("bootstrap.servers", arguments[0], "isolation.level", "read_committed");
        ByteArrayDeserializer bytes = new ByteArrayDeserializer();
        try (var consumer = new KafkaConsumer<>(settings, bytes, bytes)) {
            List<TopicPartition> partitions = consumer.partitionsFor(topic).stream()
                    .map(info -> new TopicPartition(topic, info.partition()))
                    .toList();
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
            Map<TopicPartition, Long> ends = consumer.endOffsets(partitions);
            while (partitions.stream().anyMatch(each -> consumer.position(each) < ends.get(each))) {
                for (ConsumerRecord<byte[], byte[]> record : consumer.poll(Duration.ofMillis(100))) {
                    SchemaAndValue value = values.toConnectData(topic, record.value());
                    String schema = value.schema() == null ? null : value.schema().name();
                    System.out.printf(
                            "{\"partition\": %d, \"javaPartition\": %d, \"schema\": %s,"
                                    + " \"key\": %s, \"value\": %s}%n",
                            record.partition(),
                            BuiltInPartitioner.partitionForKey(record.key(), partitions.size()),
                            new ObjectMapper().writeValueAsString(schema),
                            json(keys.toConnectData(topic, record.key())),
                            json(value));
                }
            }
        }
    }

    private static String json(SchemaAndValue data) {
        byte[] text = JSON.fromConnectData("", data.schema(), data.value());
        return text == null ? "null" : new String(text, StandardCharsets.UTF_8);
    }

    /**
     * The converter asks for a schema's version by sending the schema as Java prints it. Confluent's
     * registry compares parsed schemas, but Apicurio compares text, so do the comparing here.
     */
    static class Registry extends CachedSchemaRegistryClient {
        Registry(String url) {
            super(url, 100);
        }

        @Override
        public int getVersion(String subject, ParsedSchema schema)
                throws IOException, RestClientException {
            for (int version : getAllVersions(subject)) {
                String text = getSchemaMetadata(subject, version).getSchema();
                if (new AvroSchema(text).canonicalString().equals(schema.canonicalString())) {
                    return version;
                }
            }
            throw new IOException("the schema is not registered under " + subject);
        }
    }
}
