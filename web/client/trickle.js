// Sends a call's ICE candidates to the server as the browser finds them, with WHEP's PATCH.

/** Starts collecting the peer's candidates. Call the result, once the call has an address, to start sending them. */
export function collectCandidates(peer) {
  const unsent = [];
  let flush = () => {};
  peer.onicecandidate = ({ candidate }) => {
    if (!candidate?.candidate) return; // The server has no use for the end of the candidates.
    unsent.push(candidate);
    flush();
  };
  return (callUrl, entityTag, { headers, signal }) => {
    const patch = { ...headers, "Content-Type": "application/trickle-ice-sdpfrag", "If-Match": entityTag ?? "*" };
    flush = () => {
      if (!unsent.length) return;
      const body = fragmentOf(peer.localDescription.sdp, unsent.splice(0));
      // The call may connect without these, and says so itself if it does not.
      fetch(callUrl, { method: "PATCH", headers: patch, body, signal }).catch(() => {});
    };
    flush();
  };
}

/** All of a call's sections share the transport of the first, which is the audio. */
function fragmentOf(offer, candidates) {
  const first = (start) => offer.split("\r\n").find((line) => line.startsWith(start));
  const head = ["a=ice-ufrag:", "a=ice-pwd:", "m=", "a=mid:"].map(first);
  return [...head, ...candidates.map(({ candidate }) => `a=${candidate}`), ""].join("\r\n");
}
