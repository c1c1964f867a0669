// A file may hold anything where a value should be. These turn it into text of a bounded length.

const LISTED = 50;

export const record = (value) => (value && typeof value === "object" ? value : {});
export const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export function text(value, limit = 300, indent = 0) {
  const whole = typeof value === "string" ? value : (JSON.stringify(value, null, indent) ?? "");
  return whole.length > limit ? `${whole.slice(0, limit)}… (cut short)` : whole;
}

export function listed(values) {
  if (!Array.isArray(values) || !values.length) return "none";
  const more = values.length > LISTED ? ` and ${(values.length - LISTED).toLocaleString("en")} more` : "";
  return values.slice(0, LISTED).map((value) => text(value)).join(", ") + more;
}
