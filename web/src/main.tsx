import "uplot/dist/uPlot.min.css";
import "./style/theme.css";
import "./style/frame.css";
import "./style/parts.css";
import "./style/charts.css";
import "./style/tensors.css";
import "./style/notebook.css";
import { render } from "preact";
import { App } from "./App";
import { embeddedSource } from "./data/embedded";
import { serverSource } from "./data/server";
import { Figures } from "./notebook/Figures";
import { kernelSource } from "./notebook/kernel";
import { LoneChart } from "./notebook/LoneChart";

/** What follows the page's last byte says what it is to show. */
function content() {
  const [answers, figures, kernel] = ["answers", "figures", "kernel"].map((id) => document.getElementById(id));
  if (figures) return <Figures sheet={JSON.parse(figures.textContent)} />;
  if (kernel) return <LoneChart source={kernelSource()} />;
  const token = new URLSearchParams(location.search).get("token") ?? undefined;
  return <App source={answers ? embeddedSource(JSON.parse(answers.textContent)) : serverSource(token)} />;
}

render(content(), document.getElementById("app") as HTMLElement);
