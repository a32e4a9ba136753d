import { render } from "preact";
import { App } from "./shell/app";
import { startSignIn } from "./state/sign-in";
import "./styles/app.css";

startSignIn();
render(<App />, document.body.appendChild(document.createElement("div")));
