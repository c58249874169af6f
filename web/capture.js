// An audio worklet, which hands on the microphone's sound as 16-bit samples.

const BLOCK = 960; // 40 ms.

registerProcessor(
  "capture",
  class extends AudioWorkletProcessor {
    #held = [];

    process([[samples = []]]) {
      for (const sample of samples) this.#held.push(Math.round(Math.max(-1, Math.min(1, sample)) * 32767));
      if (this.#held.length >= BLOCK) this.port.postMessage(Int16Array.from(this.#held.splice(0)));
      return true;
    }
  },
);
