// The types of voxwire.js. docs/reference/browser-client.md and protocol.md say what each field means.

/** Call it from a click or a key press: browsers allow sound only then. */
export function connect(options?: ConnectOptions): Promise<Client>;

export interface ConnectOptions {
  /** The server's address. The default is the server that voxwire.js came from. */
  url?: string | URL;
  transport?: "websocket" | "webrtc";
  token?: string;
  /** A TalkingHead, which plays the audio in the client's place. */
  talkingHead?: object;
  /** True opens the user's microphone, with echo cancellation. A stream is sent as it is, and stays yours to stop. */
  microphone?: boolean | MediaStream;
  listen?: ListenOptions;
  /** The least time that the WebSocket's player waits before it plays, from 0 to 1000. */
  minWaitMs?: number;
}

export interface Client extends EventTarget {
  readonly ready: Events["ready"];
  /** Carries what is heard. Node and a TalkingHead have none. */
  readonly output: AudioNode | null;
  /** On WebRTC, the address that a backend controls this call through. */
  readonly callUrl: string | null;
  /** Resolves once the server listens, or rejects with the cause. It is null without the option `microphone`. */
  readonly microphone: Promise<MediaStream> | null;

  /** Queues an utterance. With `more: true`, follow it with `append`s and an `end`. */
  speak(text?: string, options?: SpeakOptions): Utterance;
  /** Stops all speech, and tells what the listener got to hear. */
  cancel(): Promise<Events["cancelled"]>;
  /** Changes how the server listens. An option that is left out keeps its value. */
  listen(options?: ListenOptions): Promise<Events["listening"]>;
  /** The face's weights by name, for the instant being heard. It needs `face` among the options of `speak`. */
  face(): Record<string, number>;
  close(): void;

  addEventListener<Type extends keyof Events>(
    type: Type,
    listener: (event: CustomEvent<Events[Type]>) => void,
    options?: boolean | AddEventListenerOptions,
  ): void;
  addEventListener(...rest: Parameters<EventTarget["addEventListener"]>): void;
  removeEventListener<Type extends keyof Events>(
    type: Type,
    listener: (event: CustomEvent<Events[Type]>) => void,
    options?: boolean | EventListenerOptions,
  ): void;
  removeEventListener(...rest: Parameters<EventTarget["removeEventListener"]>): void;
}

export interface Utterance {
  readonly id: string;
  /** Resolves when all of the audio has been sent, which may be well before it is heard. Rejects on a failure. */
  readonly done: Promise<Events["done"]>;
  append(text: string): void;
  flush(): void;
  end(): void;
}

export interface SpeakOptions {
  more?: boolean;
  voice?: string;
  format?: "s16le" | "opus";
  bit_rate?: number;
  live?: boolean;
  marks?: boolean;
  face?: { format?: "arkit" | "oculus" | "vrm"; fps?: number };
  speed?: number;
  seed?: number;
  instructions?: string;
  cfg_value?: number;
  inference_timesteps?: number;
  language?: string;
  normalize?: boolean;
  lexicon?: Record<string, string>;
}

export interface ListenOptions {
  barge_in?: "pause" | "cancel" | "off";
  min_speech_ms?: number;
  silence_ms?: number;
  forward?: boolean;
}

export class VoxwireError extends Error {
  constructor(code: ErrorCode, message: string);
  code: ErrorCode;
}

export type ErrorCode =
  | "invalid_request"
  | "unknown_voice"
  | "unsupported"
  | "too_large"
  | "rate_limited"
  | "unauthorized"
  | "overloaded"
  | "timeout"
  | "internal"
  | "connection"
  | "microphone";

/** The `detail` of each of the client's events. */
export type Events = ClientEvents & { [Type in keyof ServerEvents]: { type: Type } & ServerEvents[Type] };

interface ClientEvents {
  /** The times count from `speak`. An utterance that a backend asked for has none. */
  began: { id: string; first_packet_ms?: number; to_ear_ms?: number };
  ended: { id: string };
  word: { id: string } & Word;
  /** The `sil` that closes the mouth at a pause or at the end has no times. */
  viseme: { id: string; viseme: string; start_ms?: number; end_ms?: number };
  bookmark: { id: string } & Bookmark;
  level: { id: string; value: number };
  /** At 48 kHz. */
  audio: { id: string; pcm: Int16Array };
  /** At 16 kHz. */
  microphone: { pcm: Int16Array; at_ms: number };
  underrun: { id: string; gap_ms: number; wait_ms: number };
  close: VoxwireError | null;
}

interface ServerEvents {
  ready: {
    session: string;
    model: string;
    sample_rate: number;
    realtime: boolean;
    supports: string[];
    limits: { max_text_chars: number; max_message_bytes: number; max_queued_utterances: number };
  };
  start: { id: string; sample_rate: number; format: string; ai_generated: true };
  playing: { id: string; audio_ms: number };
  marks: {
    id: string;
    source: string;
    words: Word[];
    visemes: { viseme: string; start_ms: number; end_ms: number }[];
    bookmarks: Bookmark[];
    levels: { start_ms: number; values: number[] };
    frames?: { start_ms: number; fps: number; names?: string[]; values: number[][] };
  };
  done: {
    id: string;
    reason: "complete" | "cancelled" | "length_limit" | "error";
    audio_ms: number;
    timing: Timing | null;
    error?: Failure;
  };
  cancelled: { id: string | null; played_ms: number | null; heard_text: string | null; cause?: "speech" };
  error: Failure & { id?: string; about?: "listen" | "microphone" };
  listening: Required<ListenOptions> & { sample_rate: number | null; at_ms: number };
  speech_started: { at_ms: number };
  speech_stopped: { at_ms: number; speech_ms: number };
  paused: { id: string | null; played_ms: number | null };
  resumed: { id: string | null; audio_ms: number | null };
}

export interface Word {
  text: string;
  /** In code points of the utterance's text, as is `end`. */
  start: number;
  end: number;
  start_ms: number;
  end_ms: number;
}

export interface Bookmark {
  name: string;
  at_ms: number;
}

export interface Timing {
  queue_ms: number;
  first_packet_ms: number;
  first_sound_ms: number | null;
  rtf: number;
  underruns: number;
  cached?: true;
  align_ms?: number;
}

interface Failure {
  code: ErrorCode;
  message: string;
  retry_after_s?: number;
}

export {}; // Without this, a declaration file exports every name in it.
