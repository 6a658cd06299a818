// The samples of speech, and conversions between their forms.

export const SAMPLE_RATE = 48000;

export function toMs(samples) {
  return (1000 * samples) / SAMPLE_RATE;
}

export function toSamples(ms) {
  return Math.round((SAMPLE_RATE * ms) / 1000);
}

// These are plain loops, since `from` with a function is many times slower, and a first packet waits for it.
export function toFloats(pcm) {
  const samples = new Float32Array(pcm.length);
  for (let at = 0; at < pcm.length; at++) samples[at] = pcm[at] / 32768;
  return samples;
}

export function toPcm(samples) {
  const pcm = new Int16Array(samples.length);
  for (let at = 0; at < pcm.length; at++) pcm[at] = Math.max(-32768, Math.min(32767, Math.round(32768 * samples[at])));
  return pcm;
}
