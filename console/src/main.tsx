import { render } from "preact";
import { App } from "./shell/app";
import { startSession } from "./state/session";
import "./styles/app.css";

startSession();
render(<App />, document.body.appendChild(document.createElement("div")));
