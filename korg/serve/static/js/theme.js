// Light or dark. The page follows the system until the user chooses the other one.

const root = document.documentElement;
const dark = matchMedia("(prefers-color-scheme: dark)");
const system = () => (dark.matches ? "dark" : "light");

export function restoreTheme() {
  root.dataset.theme = localStorage.getItem("theme") ?? "system";
}

/** Toggling back to the system's theme follows the system again. */
export function toggleTheme() {
  const other = (localStorage.getItem("theme") ?? system()) === "dark" ? "light" : "dark";
  if (other === system()) localStorage.removeItem("theme");
  else localStorage.setItem("theme", other);
  restoreTheme();
}
