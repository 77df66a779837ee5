// The self-contained page of a trace, which embeds the arithmetic of every frame.

const { caption, scene, explanations } = readPageData();
const player = new Player((frame) => showExplanation(explanations[frame]));
getElement("caption").textContent = caption;
await player.mount();
player.setScene(scene, 0);
player.seek(Infinity);
