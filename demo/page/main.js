// Gives the fluid the pointer's strokes, and shows how fast it runs. With `?still`, it never stirs itself.

import init, { Demo } from "./fusor_demo.js";

/** How long the pointer must rest before the fluid stirs itself, in milliseconds. */
const PATIENCE = 4000;

const canvas = document.querySelector("canvas");
const isStill = new URLSearchParams(location.search).has("still");

/** @type {{ from: number[], to: number[], time: number } | undefined} Down and across, from 0 to 1. */
let pointer;

canvas.addEventListener("pointermove", (event) => {
  const to = [event.offsetY / canvas.clientHeight, event.offsetX / canvas.clientWidth];
  pointer = { from: pointer?.from ?? to, to, time: performance.now() };
});
canvas.addEventListener("pointerleave", () => (pointer = undefined));

/** @returns {number[]} The pointer's move since the last call, or nothing to have the fluid stir itself. */
function takeStroke() {
  if (!pointer || (performance.now() - pointer.time > PATIENCE && !isStill)) {
    return isStill ? [0, 0, 0, 0] : [];
  }
  const stroke = [...pointer.from, ...pointer.to];
  pointer.from = pointer.to;
  return stroke;
}

/**
 * @param {string} id
 * @param {string} text
 */
function show(id, text) {
  document.getElementById(id).textContent = text;
}

/** @returns {Promise<never>} */
async function run() {
  await init();
  const demo = await Demo.start(canvas);
  show("backend", `${demo.backend} · ${canvas.width} × ${canvas.height} cells`);
  if (!demo.hasWebGpu) {
    show("notice", "This browser has no WebGPU, so the fluid runs on the CPU.");
  }
  let counted = { steps: 0, time: performance.now() };
  for (let steps = 1; ; steps++) {
    await new Promise(requestAnimationFrame);
    await demo.frame(takeStroke());
    canvas.dataset.steps = steps;
    const time = performance.now();
    if (time - counted.time >= 1000) {
      show("rate", ((1000 * (steps - counted.steps)) / (time - counted.time)).toFixed(0));
      counted = { steps, time };
    }
  }
}

run().catch((error) => {
  show("rate", "0");
  show("notice", `The demo has stopped: ${error.message}`);
});
