// Reads a list of {data: base64, options} and prints the JavaScript verifier's verdict on each.
import { json } from "node:stream/consumers";
import { verify } from "../../../korg/serve/verifier/korg-verify.mjs";

const verdicts = [];
for (const { data, options } of await json(process.stdin)) {
  options.anchors &&= Buffer.from(options.anchors);
  const { events, ...verdict } = await verify(Buffer.from(data, "base64"), options);
  verdicts.push(verdict);
}
console.log(JSON.stringify(verdicts));
