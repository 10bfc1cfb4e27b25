import io.confluent.connect.avro.AvroConverter;

/** Confluent's converter, with the one registry call that the local Apicurio answers otherwise. */
public class ApicurioAvroConverter extends AvroConverter {
    public ApicurioAvroConverter() {
        super(new ConnectReader.Registry(System.getenv("SCHEMA_REGISTRY_URL")));
    }
}
