// A report: the viewer, with its pictures in the page and its labels in the browser.
function startReport() {
  const data = embedded("data");
  const viewer = new Viewer(data, new BrowserStore(data), (frames) => new Pictures(frames, embedded("pictures"), data));
  setUpDownload(viewer);
  setUpUpload(viewer);
  for (const button of document.querySelectorAll("button.frame")) {
    button.onclick = () => {
      viewer.cursor.moveTo(viewer.frames.indexOf(Number(button.dataset.frame)));
      scrollTo({ top: 0, behavior: "smooth" });
    };
  }
  byId("show-download").onclick = () => {
    byId("download").scrollIntoView({ block: "center" });
    byId("download").requestSubmit();
  };
  // A report can be sent on its own, so it links back only if it was opened from its cohort's page.
  const sort = addressValue("cohort");
  if (sort !== null) Object.assign(byId("back-link"), { hidden: false, href: `../index.html#${new URLSearchParams({ sort })}` });
}

startReport();
