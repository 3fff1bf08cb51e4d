// Standard input and output, and child processes, for the suite's page and its Web Workers.

const isWorker = typeof window === "undefined";

/** Lines in order, for one reader. `null` ends them. */
class Lines {
  /** @type {(string | null)[]} */
  #lines = [];
  /** @type {() => void} */
  #wake = () => {};

  /** @param {string | null} line */
  push(line) {
    this.#lines.push(line);
    this.#wake();
  }

  /**
   * @param {number} [milliseconds]
   * @returns {Promise<string | null | undefined>} `undefined` if none came in that time.
   */
  async next(milliseconds) {
    if (this.#lines.length === 0) {
      let timer;
      await new Promise((resolve) => {
        this.#wake = resolve;
        timer = milliseconds === undefined ? undefined : setTimeout(resolve, milliseconds);
      });
      clearTimeout(timer);
    }
    return this.#lines[0] === null ? null : this.#lines.shift();
  }
}

const input = new Lines();
if (isWorker) {
  addEventListener("message", ({ data }) => input.push(data));
} else {
  // What `cargo xtask` collects.
  window.suite = { output: [], status: null };
}

/** @param {string} line */
export function print(line) {
  isWorker ? postMessage({ line }) : window.suite.output.push(line);
}

/** @returns {Promise<string | null>} */
export function nextInput() {
  return input.next();
}

/**
 * @param {number} status
 * @returns {Promise<never>}
 */
export function exit(status) {
  isWorker ? postMessage({ status }) : (window.suite.status = status);
  return new Promise(() => {});
}

export class Child {
  /** @type {string | undefined} How it ended, unless that was with status 0. */
  failure;
  #output = new Lines();
  #worker = new Worker("main.js", { type: "module" });

  /** @param {string} role */
  constructor(role) {
    this.#worker.onmessage = ({ data: { line, status } }) => {
      if (line === undefined) {
        this.#end(status === 0 ? undefined : `the worker ended with status ${status}`);
      } else {
        line.split("\n").forEach((part) => this.#output.push(part));
      }
    };
    this.#worker.onerror = ({ message }) => this.#end(`the worker failed: ${message}`);
    // Sharing the module spares each worker its compilation.
    this.#worker.postMessage({ role, module: globalThis.compiled });
  }

  /** @param {string | undefined} failure */
  #end(failure) {
    this.failure ??= failure;
    this.#output.push(null);
  }

  /** @param {string | undefined} line `undefined` ends the input. */
  send(line) {
    this.#worker.postMessage(line ?? null);
  }

  /** @param {number} milliseconds */
  nextLine(milliseconds) {
    return this.#output.next(milliseconds);
  }

  kill() {
    this.#worker.terminate();
  }
}
