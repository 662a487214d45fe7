import "uplot/dist/uPlot.min.css";
import "./style/theme.css";
import "./style/frame.css";
import "./style/parts.css";
import "./style/charts.css";
import { render } from "preact";
import { App } from "./App";
import { embeddedSource } from "./data/embedded";
import { serverSource } from "./data/server";

const embedded = document.getElementById("answers")?.textContent;
const token = new URLSearchParams(location.search).get("token") ?? undefined;
const source = embedded ? embeddedSource(JSON.parse(embedded)) : serverSource(token);
render(<App source={source} />, document.getElementById("app") as HTMLElement);
