// Usage: decode_otlp.js logs|metrics protobuf|json
// Reads a request with opentelemetry-proto's own definitions, and prints what they found in it.
const root = require("@opentelemetry/otlp-transformer/build/src/generated/root");

const [signal, encoding] = process.argv.slice(2);
const name = signal === "logs" ? "ExportLogsServiceRequest" : "ExportMetricsServiceRequest";
const Request = root.opentelemetry.proto.collector[signal].v1[name];

// OTLP's JSON has these two in hex, where that of Protocol Buffers has base64.
const ids = (from, to) => (key, value) =>
  key === "traceId" || key === "spanId" ? Buffer.from(value, from).toString(to) : value;

let bytes = require("fs").readFileSync(0);
if (encoding === "json")
  bytes = Request.encode(Request.fromObject(JSON.parse(bytes, ids("hex", "base64")))).finish();
const found = Request.toObject(Request.decode(bytes), { longs: String, bytes: String });
console.log(JSON.stringify(found, ids("base64", "hex")));
