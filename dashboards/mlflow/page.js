// Runs before MLflow's own script. tracking/ui_page.py adds it to MLflow's page, and defines FRONT_PAGE.

// The part of a view that MLflow writes into the address. Its columns, groups and charts are not among these.
const SEARCH_KEYS = [
  "searchFilter", "orderByKey", "orderByAsc", "startTime", "lifecycleFilter", "modelVersionFilter", "datasetsFilter",
];
const replaceState = history.replaceState.bind(history);
let reopened = null;  // the view that MLflow is loading again, with the address that the reader had

// MLflow loads a saved view only if the address has none of SEARCH_KEYS, and then adds them. So after a reload, Back
// or a bookmark it would show no scores. Hide them until it has loaded the view.
function reopenView() {
  const [path, query] = location.hash.split("?");
  const parameters = new URLSearchParams(query);
  const view = parameters.get("viewStateShareKey");
  reopened = null;
  if (!path.endsWith("/runs") || !view || !SEARCH_KEYS.some((key) => parameters.has(key))) return;
  reopened = { view, address: location.hash };
  SEARCH_KEYS.forEach((key) => parameters.delete(key));
  replaceState(history.state, "", `${path}?${parameters}`);
}

// MLflow then writes the view's own filter and order. The reader may have changed those, and gets theirs back.
history.replaceState = (state, title, address) => {
  const parameters = new URLSearchParams(String(address).split("?")[1]);
  if (parameters.has("searchFilter") && parameters.get("viewStateShareKey") === reopened?.view) {
    // MLflow's router reads the address only when the reader goes back or forward.
    if (address !== reopened.address) setTimeout(() => dispatchEvent(new PopStateEvent("popstate")));
    address = reopened.address;
    reopened = null;
  }
  replaceState(state, title, address);
};

addEventListener("popstate", (event) => event.isTrusted && reopenView());
reopenView();

if (FRONT_PAGE && ["", "#/"].includes(location.hash)) replaceState(history.state, "", FRONT_PAGE);

// MLflow starts on its GenAI pages, which show no runs. On a shared server, a reader's own choice stays.
if (FRONT_PAGE || !localStorage.getItem("mlflow.workflowType_v1")) {
  localStorage.setItem("mlflow.workflowType_v1", JSON.stringify("machine_learning"));
}
// The assistant's panel would open by itself, over a third of the window. Its button stays.
localStorage.setItem("mlflow.assistant.fab.autoOpenedOnFirstLoad_v1", "true");
