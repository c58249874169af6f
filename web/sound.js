// The microphone and the loudspeaker.

export const SPEECH_RATE = 24000;

/** The browser cancels the echo of what the page itself plays. */
export function openMicrophone() {
  if (!navigator.mediaDevices) throw new Error("a browser allows the microphone only on localhost or over HTTPS");
  return navigator.mediaDevices.getUserMedia({ audio: { echoCancellation: true } });
}

/** Starts recording, and gives a function that stops it and resolves to the file. */
async function record() {
  const stream = await openMicrophone();
  const recorder = new MediaRecorder(stream);
  const recorded = new Promise((resolve) => recorder.addEventListener("dataavailable", (event) => resolve(event.data)));
  recorder.start();
  return async () => {
    recorder.stop();
    for (const track of stream.getTracks()) track.stop();
    const blob = await recorded;
    return new File([blob], `recording.${blob.type.match(/\/(\w+)/)?.[1] ?? "webm"}`, { type: blob.type });
  };
}

/** Makes a button start and finish a recording. `onFile` gets it even after Stop, and is told whether that ended it. */
export function recordWith(button, activity, onFile, meanwhile = () => {}) {
  button.addEventListener("click", () => {
    if (button.ariaPressed === "true") return;
    button.ariaPressed = "true";
    activity.run(async (signal) => {
      try {
        const stop = await record();
        button.textContent = "Finish";
        activity.say("Listening…");
        meanwhile(signal);
        await new Promise((resolve) => {
          if (signal.aborted) resolve();
          signal.addEventListener("abort", resolve);
          button.addEventListener("click", resolve, { once: true, signal });
        });
        onFile(await stop(), signal.aborted);
      } finally {
        button.ariaPressed = "false";
        button.textContent = "Record";
      }
    });
  });
}

/** Plays speech without gaps as it arrives, and tells when it starts and when it has run dry. */
export class Player {
  #context = new AudioContext({ sampleRate: SPEECH_RATE });
  #end = 0;
  #seconds = 0;
  #sources = new Set();
  #ended = Promise.resolve();

  constructor(signal, onChange) {
    this.onChange = (playing) => signal.aborted || onChange(playing);
    signal.addEventListener("abort", () => this.#context.close());
  }

  get playing() {
    return this.#sources.size > 0;
  }

  add(samples) {
    const buffer = new AudioBuffer({ length: samples.length, sampleRate: SPEECH_RATE });
    buffer.copyToChannel(
      Float32Array.from(samples, (sample) => sample / 32768),
      0,
    );
    const source = new AudioBufferSourceNode(this.#context, { buffer });
    source.connect(this.#context.destination);
    const start = Math.max(this.#end, this.#context.currentTime);
    source.start(start);
    this.#end = start + buffer.duration;
    this.#seconds += buffer.duration;
    this.#sources.add(source);
    this.#ended = new Promise((resolve) => source.addEventListener("ended", resolve)).then(() => {
      if (this.#sources.delete(source) && !this.playing) this.onChange(false);
    });
    this.onChange(true);
  }

  /** Drops what has not been heard, and returns the milliseconds that were, since the last stop. */
  stop() {
    const heard = this.#seconds - Math.max(this.#end - this.#context.currentTime, 0);
    for (const source of this.#sources) source.stop();
    this.#sources.clear();
    this.#end = 0;
    this.#seconds = 0;
    this.onChange(false);
    return Math.max(Math.round(1000 * heard), 0);
  }

  finish() {
    return this.#ended;
  }
}

export function wavOf(pieces) {
  const bytes = pieces.reduce((sum, samples) => sum + samples.byteLength, 0);
  const words = (...values) => new Uint32Array(values);
  const halves = (...values) => new Uint16Array(values);
  const format = [words(16), halves(1, 1), words(SPEECH_RATE, 2 * SPEECH_RATE), halves(2, 16)];
  return new Blob(["RIFF", words(36 + bytes), "WAVEfmt ", ...format, "data", words(bytes), ...pieces], {
    type: "audio/wav",
  });
}

/** The loudness of a file in so many stretches, from 0 to 1, and its seconds. */
export async function outlineOf(file, count) {
  const sound = await new OfflineAudioContext(1, 1, 8000).decodeAudioData(await file.arrayBuffer());
  const samples = sound.getChannelData(0);
  const energies = new Float32Array(count);
  for (let i = 0; i < samples.length; i++) energies[Math.floor((i * count) / samples.length)] += samples[i] ** 2;
  const highest = Math.max(...energies, 1e-9);
  return { levels: energies.map((energy) => Math.sqrt(energy / highest)), seconds: sound.duration };
}
