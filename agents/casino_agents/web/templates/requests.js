const LONGEST_WAIT = 4000; // milliseconds between tries
const MOST_ERRORS = 3;
const sleep = (time) => new Promise((wake) => setTimeout(wake, time));

// Tries until the server answers. It ignores a request from a position that it has left, so one
// whose reply was lost does no harm the second time.
async function ask(endpoint, fields, onFailure) {
  for (let tries = 0, errors = 0; errors < MOST_ERRORS; tries++) {
    try {
      const response = await fetch(endpoint, { method: "POST", body: new URLSearchParams(fields) });
      if (response.status === 403) return { refusal: "This game has ended. Open the address that casino play printed last." };
      if (response.ok) {
        const reply = await response.json();
        return tries && reply.position ? { position: reply.position } : reply;
      }
      errors++;
    } catch {
      onFailure();
    }
    await sleep(Math.min(250 * 2 ** tries, LONGEST_WAIT));
  }
  return { refusal: "The game answers with an error, which the terminal may explain." };
}

