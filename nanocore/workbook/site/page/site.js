// Runs before JupyterLite does.

const NARROW = matchMedia("(max-width: 1000px)");

// Settings, listings and lessons keep their addresses from build to build, and a browser would keep
// them for a tenth of their age. What is large has its version in its address, and is not fetched here.
const fetchAsUsual = window.fetch;
window.fetch = (address, options) => fetchAsUsual(address, { ...options, cache: "no-store" });

// An editor does not notice that a command, such as `reset`, has changed its file.
async function reloadChangedFiles(app) {
  for (const { context } of app.shell.widgets("main")) {
    if (!context?.path.endsWith(".py") || context.model.dirty) continue;
    const { content } = await app.serviceManager.contents.get(context.path, { content: true });
    if (content !== context.model.toString()) await context.revert();
  }
}

async function adapt(app) {
  await app.restored;
  new BroadcastChannel("nanocore commands").onmessage = () => reloadChangedFiles(app);
  const makeRoom = () => NARROW.matches && app.shell.collapseLeft();
  app.shell.currentChanged.connect(makeRoom);
  NARROW.onchange = makeRoom;
  makeRoom();
}

Object.defineProperty(window, "jupyterapp", {
  configurable: true,
  set(app) {
    Object.defineProperty(window, "jupyterapp", { value: app, writable: true });
    adapt(app);
  },
});
