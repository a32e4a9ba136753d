import { render } from "preact";
import "./styles/app.css";

render(<h1>Firsthand</h1>, document.body);
