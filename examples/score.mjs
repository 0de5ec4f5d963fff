// Score pairs with an exported model and onnxruntime alone.
//
//   npm install --ignore-scripts
//   node score.mjs model.onnx SOURCE TARGET [SOURCE TARGET ...]

process.env.ORT_DISABLE_TELEMETRY = "1";
const { InferenceSession, Tensor } = await import("onnxruntime-node");

const [path, ...ids] = process.argv.slice(2);
const sources = ids.filter((_, place) => place % 2 === 0);
const targets = ids.filter((_, place) => place % 2 === 1);

const session = await InferenceSession.create(path);
const { score, exact } = await session.run({
  source: new Tensor("string", sources),
  target: new Tensor("string", targets),
});

sources.forEach((source, row) => {
  // JSON writes NaN, the score of an unknown id, as null.
  const answer = { source, target: targets[row], score: score.data[row], exact: !!exact.data[row] };
  console.log(JSON.stringify(answer));
});
