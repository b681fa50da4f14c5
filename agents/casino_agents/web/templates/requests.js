const LONGEST_WAIT = 4000; // milliseconds between tries
const sleep = (time) => new Promise((wake) => setTimeout(wake, time));

// Tries until the server answers. It ignores a request from a position that it has left, so one
// whose reply was lost does no harm the second time.
async function ask(wish, fields, onFailure) {
  for (let tries = 0; ; tries++) {
    try {
      const response = await fetch(wish, { method: "POST", body: new URLSearchParams(fields) });
      if (response.status === 403) return { refusal: "This game has ended. Open the address that casino play printed last." };
      const reply = await response.json();
      return tries && reply.position ? { position: reply.position } : reply;
    } catch {
      onFailure();
      await sleep(Math.min(250 * 2 ** tries, LONGEST_WAIT));
    }
  }
}

