// Runs inside TensorBoard's page, and presses its reload button every five seconds.
// A browser gives no animation frames to a page that is out of sight, so such a page loads nothing.
function refresh() {
  document.querySelector("app-header-reload button")?.click();
  setTimeout(() => requestAnimationFrame(refresh), 5000);
}

refresh();
