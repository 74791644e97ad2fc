// Keys pressed in a widget's control belong to that control. In JupyterLab single keys are shortcuts too: "o" hides the
// output, "0 0" restarts the kernel, and the arrows and Enter move the focus away.

// Saving and running the cell still work from a widget.
function isForNotebook({ key, ctrlKey, metaKey, altKey, shiftKey }) {
  return ctrlKey || metaKey || key === "Escape" || (key === "Enter" && (shiftKey || altKey));
}

// Returns a function that removes the listeners.
export function keepKeys(root) {
  // Notebook 7 sees a key before its target does, and looks for this attribute on the target itself.
  const suppress = (event) => {
    const { target } = event;
    if (root.contains(target)) target.toggleAttribute("data-lm-suppress-shortcuts", !isForNotebook(event));
  };
  window.addEventListener("keydown", suppress, true);
  root.addEventListener("keydown", (event) => {
    if (!isForNotebook(event)) event.stopPropagation();
    else if (event.key === "Escape") root.closest(".jp-Cell")?.focus();
  });
  return () => window.removeEventListener("keydown", suppress, true);
}
