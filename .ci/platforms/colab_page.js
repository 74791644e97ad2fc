// Makes a page of Notebook 6 behave as Colab's does where rlnb can tell: ports, cell ids and theme colours.
window.google = { colab: { kernel: { proxyPort: async (port) => `http://127.0.0.1:${port}/` } } };

const send = WebSocket.prototype.send;
WebSocket.prototype.send = function (data) {
  const message = typeof data === "string" && JSON.parse(data);
  if (message?.header?.msg_type !== "execute_request") return send.call(this, data);
  message.metadata = { colab: { cell_id: window.runningCell } };
  return send.call(this, JSON.stringify(message));
};

window.useDarkTheme = () => {
  const root = document.documentElement;
  root.setAttribute("theme", "dark");
  root.style.setProperty("--colab-primary-surface-color", "#383838");
  root.style.setProperty("--colab-primary-text-color", "#d5d5d5");
  root.style.setProperty("--colab-secondary-text-color", "#b4b4b4");
  document.getElementById("notebook-container").style.background = "#383838";
};
