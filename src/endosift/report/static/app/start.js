// The page on which a folder is chosen.
async function attempt(action) {
  try {
    showProblem(byId("problem"), null);
    await action();
  } catch (error) {
    showProblem(byId("problem"), error.message);
  }
}

function browse(folder) {
  return attempt(async () => {
    const listing = await request("browse", { folder });
    const link = ([name, path]) => element("button", { onclick: firstClick(() => browse(path)) }, name);
    byId("folder").value = listing.folder;
    Object.assign(byId("up"), { disabled: !listing.parent, onclick: () => browse(listing.parent) });
    byId("places").replaceChildren(...listing.places.map(link));
    byId("folders").replaceChildren(...listing.folders.map((folder) => element("li", {}, link(folder))));
    byId("folders").scrollTop = 0;
    const contents = `${counted(listing.folders.length, "folder")} and ${counted(listing.n_files, "file")}`;
    byId("contents").textContent = listing.is_study ? "This folder is a study already." : contents;
  });
}

const goTo = (path, body) => attempt(async () => location.assign((await request(path, body)).address));
byId("go").onsubmit = (event) => {
  event.preventDefault();
  browse(byId("folder").value);
};
byId("choose").onclick = () => goTo("open", { folder: byId("folder").value });
byId("demo").onclick = () => goTo("demo", {});
for (const button of document.querySelectorAll("[data-study]")) button.onclick = () => goTo("open", { folder: button.dataset.study });
setUpQuit("");
browse("");
