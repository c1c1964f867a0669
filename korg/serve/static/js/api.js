// Requests to the korg server that served this page.

/** The server's refusal, or its silence (`status` 0), as one sentence and a hint. */
export class ApiError extends Error {
  constructor(message, hint, status) {
    super(message);
    Object.assign(this, { hint, status });
  }
}

/** Move the token out of the address bar, so that it is not bookmarked or shown in a screenshot. */
export function takeToken() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given) {
    sessionStorage.setItem("token", given);
    history.replaceState(null, "", location.pathname);
  }
  return given;
}

export const token = () => sessionStorage.getItem("token");

/** Parameters that are null, false or empty are left out. */
export function address(route, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value || value === 0);
  return `/api/${route}${given.length ? `?${new URLSearchParams(given)}` : ""}`;
}

export function get(route, parameters) {
  return request(address(route, parameters), {});
}

export function post(route, body) {
  const headers = { "Content-Type": "application/json" };
  return request(address(route), { method: "POST", headers, body: JSON.stringify(body) });
}

async function request(url, options) {
  const headers = { ...options.headers, Authorization: `Bearer ${token()}` };
  let response, text;
  try {
    response = await fetch(url, { ...options, headers, cache: "no-store" });
    text = await response.text();
  } catch {
    throw new ApiError("The korg server does not answer.", "Is `korg serve` still running?", 0);
  }
  const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
  const body = isJson ? JSON.parse(text) : {};
  if (response.ok) return body;
  const message = body.error ?? `The server answered ${response.status}.`;
  throw new ApiError(message, body.hint, response.status);
}
