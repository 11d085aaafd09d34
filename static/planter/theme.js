// Loaded before the page is drawn, so that it never flashes in the wrong theme.
(() => {
  const root = document.documentElement;
  root.dataset.theme = localStorage.getItem("theme") ?? "auto";

  document.addEventListener("click", (event) => {
    if (!event.target.closest("[data-theme-switch]")) return;
    const prefersDark = matchMedia("(prefers-color-scheme: dark)").matches;
    const isDark = root.dataset.theme === "auto" ? prefersDark : root.dataset.theme === "dark";
    root.dataset.theme = isDark !== prefersDark ? "auto" : isDark ? "light" : "dark";
    localStorage.setItem("theme", root.dataset.theme);
  });
})();
