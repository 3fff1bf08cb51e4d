// Runs the suite: as its runner on the page, whose query has the arguments, or as one of its workers.

import init, { run } from "./conformance.js";
import { exit, nextInput, print } from "./process.js";

/** @returns {Promise<number>} The exit status. */
async function main() {
  const { role, module } =
    typeof window === "undefined"
      ? await nextInput()
      : { module: await WebAssembly.compileStreaming(fetch("conformance_bg.wasm")) };
  globalThis.compiled = module;
  await init({ module_or_path: module });
  return run(role, new URLSearchParams(location.search).getAll("arg"));
}

main().then(exit, (error) => {
  print(String(error.stack ?? error));
  exit(101);
});
