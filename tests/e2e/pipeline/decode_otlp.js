// Usage: decode_otlp.js logs|metrics protobuf|json
// Reads a request with opentelemetry-proto's own definitions, and prints what they found in it.
const root = require("@opentelemetry/otlp-transformer/build/src/generated/root");

const [signal, encoding] = process.argv.slice(2);
const name = signal === "logs" ? "ExportLogsServiceRequest" : "ExportMetricsServiceRequest";
const Request = root.opentelemetry.proto.collector[signal].v1[name];

let bytes = require("fs").readFileSync(0);
if (encoding === "json") bytes = Request.encode(Request.fromObject(JSON.parse(bytes))).finish();
console.log(JSON.stringify(Request.toObject(Request.decode(bytes), { longs: String })));
