// Usage: node run_onnx.js < jobs.json, where each job has a model's path and its input columns.
import { readFileSync } from "node:fs";
import { InferenceSession, Tensor, env } from "onnxruntime-web";

env.wasm.numThreads = 1;
const results = [];
for (const { path, columns } of JSON.parse(readFileSync(0, "utf8"))) {
  const session = await InferenceSession.create(readFileSync(path));
  const inputs = session.inputMetadata.map(({ name, type }) => {
    const values = columns[name].map((value) =>
      type === "string" ? String(value ?? "") : (value ?? NaN),
    );
    return [name, new Tensor(type, values, [values.length, 1])];
  });
  const { label, probabilities } = await session.run(Object.fromEntries(inputs));
  results.push({
    labels: Array.from(label.data, String),
    probabilities: Array.from(probabilities.data),
    shape: probabilities.dims,
  });
}
console.log(JSON.stringify(results));
