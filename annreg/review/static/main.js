// Starting the page.

fill(byId("views"), ...viewButtons);
Object.assign(byId("warning"), { textContent: data.warning ?? "", hidden: !data.warning });
Object.assign(byId("scope"), { textContent: backend.scope ?? "", hidden: !backend.scope });
byId("where").textContent = backend.where;
byId("finish").textContent = backend.finishCaption;
byId("finish").onclick = onSingleClick(finish);
byId("undo").onclick = onSingleClick(undo);
byId("bulk").onclick = onSingleClick(decideList);
byId("show-help").onclick = () => byId("help").showModal();
byId("load").onclick = onSingleClick(() => byId("file").click());
byId("file").onchange = ({ target }) => {
  if (target.files.length) loadDecisions(target.files[0]);
  target.value = "";
};

openView(filterInAddress());
backend.watch(() => tasks.nWaiting || document.querySelector("dialog[open]") || perform(catchUp));
