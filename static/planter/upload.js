// Picking a bundle's folder. Only files that could be part of a bundle are sent, each with its path.
(() => {
  const [folder, files, paths] = ["folder", "files", "paths"].map((id) => document.getElementById(id));
  if (!folder) return;
  const MOST_FILES = 100;
  const isHidden = (file) => /\/(\.|(__pycache__|node_modules|venv)\/)/.test(file.webkitRelativePath);
  const mayBelong = (file) => /\.(toml|json|md|py|txt|ya?ml)\b/i.test(file.name) && !isHidden(file);

  folder.addEventListener("change", () => {
    const wanted = new DataTransfer();
    paths.replaceChildren();
    for (const file of [...folder.files].filter(mayBelong)) {
      wanted.items.add(file);
      paths.append(Object.assign(document.createElement("input"), { type: "hidden", name: "path", value: file.webkitRelativePath }));
    }
    folder.files = wanted.files;
    folder.setCustomValidity(wanted.files.length > MOST_FILES ? "This folder holds too many files. Pick the bundle's own folder." : "");
    files.value = "";
  });
  files.addEventListener("change", () => {
    folder.value = "";
    folder.setCustomValidity("");
  });
})();
