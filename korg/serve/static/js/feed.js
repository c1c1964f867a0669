// Keeps a pane fresh without flooding the server, and without ever showing an overtaken answer.

import { complain } from "./notices.js";

/**
 * `restart` asks at once, and drops whatever is still under way: the question has changed.
 * `refresh` asks the same again; a burst of calls becomes one request every `rest` milliseconds.
 */
export function feed(load, show, { rest = 50, fail = complainOnce() } = {}) {
  let round = 0;
  let busy = false;
  let again = false;

  async function restart() {
    const mine = ++round;
    busy = true;
    again = false;
    const deliver = await load().then(
      (answer) => () => show(answer),
      (error) => () => fail(error),
    );
    if (mine !== round) return;
    setTimeout(() => {
      if (mine !== round) return;
      busy = false;
      if (again) restart();
    }, rest);
    deliver();
  }

  function refresh() {
    if (busy) again = true;
    else restart();
  }

  return { restart, refresh };
}

function complainOnce() {
  let said;
  return (error) => {
    // A lost connection and a refused token each have their own place on the page.
    if (error.status === 0 || error.status === 401 || error.message === said) return;
    said = error.message;
    complain(error);
  };
}
