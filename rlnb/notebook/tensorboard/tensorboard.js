// TensorBoard in an iframe. The address is chosen here, because only the browser can tell how it reaches the kernel.
import { widget } from "../widgets/base.js";
import { add, isDark } from "../widgets/dom.js";

async function findAddress({ port, proxy }) {
  if (proxy) return new URL(proxy, document.baseURI);
  const colab = globalThis.google?.colab?.kernel;
  if (colab) return new URL("?tensorboardColab=true", await colab.proxyPort(port, { cache: true }));
  const base = JSON.parse(document.getElementById("jupyter-config-data")?.textContent ?? "{}").baseUrl;
  if (base) {
    const proxied = new URL(`${base}proxy/${port}/`, document.baseURI);
    const reply = await fetch(new URL("data/environment", proxied)).catch(() => null);
    if (reply?.ok && reply.headers.get("content-type")?.includes("json")) return proxied;
  }
  // Under another host name than the page's, a browser may deny TensorBoard the storage that it needs.
  return new URL(`http://${location.hostname === "localhost" ? "localhost" : "127.0.0.1"}:${port}/`);
}

function buildTensorBoard(model, body, redraw) {
  const place = model.get("_location");
  const header = add(body, "div", "rlnb-header");
  add(header, "b", "", "TensorBoard");
  add(header, "span", "rlnb-title rlnb-quiet", place.folder + (place.exists ? "" : " (no such folder yet)"));
  const link = Object.assign(add(header, "a", "", "Open in a tab"), { target: "_blank", rel: "noopener" });
  const hint = add(body, "div", "rlnb-quiet");
  const frame = Object.assign(add(add(body, "div", "rlnb-frame"), "iframe"), { title: "TensorBoard" });
  let address = null;
  findAddress(place).then((found) => {
    // The Time Series tab fits its axes to new data, which Scalars does not. The filter puts the return first.
    address = Object.assign(found, { hash: "timeseries" });
    address.searchParams.set("tagFilter", "ep_rew_mean");
    if (found.hostname === "127.0.0.1" && !["127.0.0.1", "localhost", "[::1]"].includes(location.hostname)) {
      const fix = `install jupyter-server-proxy on the server, or forward the port ${place.port}`;
      hint.textContent = `If nothing shows, ${fix}.`;
    }
    redraw();
  });

  function draw() {
    if (!address) return;
    address.searchParams.set("darkMode", isDark(body));
    if (link.href !== address.href) [link.href, frame.src] = [address.href, address.href];
  }
  return { draw };
}

export default widget("rlnb-tensorboard", buildTensorBoard);
