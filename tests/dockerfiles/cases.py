"""Dockerfiles as people write them. BASE stands for a BusyBox image, and WEB for a web server."""

import gzip
import hashlib
import lzma
import tarfile
from dataclasses import dataclass, field

from harness.builds import Link, Mode
from harness.container_image import directory, file, symlink, tar


@dataclass
class Case:
    dockerfile: str
    files: dict = field(default_factory=dict)
    flags: tuple = ()
    # Debian 12's buildah is older than some forms. It then builds this, which says the same.
    for_buildah: str = ""


TREE = {
    "a.txt": "a\n", "b.txt": "b\n", "notes.md": "notes\n", ".hidden": "hidden\n",
    "run.sh": Mode(0o755, "#!/bin/sh\necho ran \"$@\"\n"), "private.key": Mode(0o600, "key\n"),
    "src/main.c": "int main;\n", "src/lib/util.c": "int util;\n", "src/lib/util.h": "int;\n",
    "src/empty": Mode(0o750), "src/latest": Link("lib/util.c"), "docs/guide.md": "guide\n",
}
ARCHIVE = tar(
    directory("pkg", 0o750, uid=12, gid=34), file("pkg/tool", b"tool", mode=0o4755, uid=12),
    file("pkg/same", type=tarfile.LNKTYPE, linkname="pkg/tool", mode=0o4755, uid=12),
    symlink("pkg/alias", "tool"), file("top", b"top", gid=7))
SERVED = {"data.bin": bytes(range(256)) * 500, "bundle.tar": ARCHIVE}
DATA_DIGEST = hashlib.sha256(SERVED["data.bin"]).hexdigest()
ADD_USERS = ("RUN echo app:x:1500:1600::/home/app:/bin/sh >>/etc/passwd"
             " && echo staff:x:1600: >>/etc/group && echo extra:x:1700:app >>/etc/group\n")

CASES = {
    "nothing but FROM": Case("FROM BASE\n"),
    "both forms of RUN": Case("""FROM BASE
RUN echo "shell $((6 * 7))" > /shell && mkdir -p /a/b && touch /a/b/c
RUN ["sh", "-c", "echo \\"exec $0\\" > /exec", "form"]
RUN ["touch", "/$NOT_EXPANDED", "/with space"]
RUN [ -f /shell ] && echo yes > /bracket
"""),
    "removing and replacing the base's files": Case("""FROM BASE
RUN rm -r /home/sandbox && rm /bin/vi && mkdir /bin/vi && echo x > /bin/vi/inside
RUN mv /bin/vi /opt-vi && ln -s /opt-vi /bin/vi && chmod 700 /opt-vi
"""),
    "set-id bits, hard links and pipes": Case("""FROM BASE
RUN echo x > /tool && chown 12:34 /tool && chmod 6755 /tool && ln /tool /twin && mkfifo /pipe \\
 && mkdir -m 1777 /sticky && truncate -s 3M /holes
RUN stat -c '%n %h %F %a' /tool /twin /pipe /sticky > /seen && rm /pipe
"""),
    "forms of ENV": Case("""FROM BASE
ENV ONE=1 TWO="two words" THREE=three\\ words EMPTY=
ENV OLD the old  form
ENV ONE=changed COPY=$ONE QUOTED='$ONE' ESCAPED=\\$ONE BRACED=${TWO}!
ENV PATH=/opt/bin:$PATH
RUN printf '%s\\n' "$ONE" "$TWO" "$THREE" "$OLD" "$COPY" "$QUOTED" "$BRACED" "$PATH" > /seen
"""),
    "defaults and alternatives of variables": Case("""FROM BASE
ARG SET=value BLANK=
ENV A=${SET:-other} B=${UNSET:-other} C=${BLANK:-other} D=${SET:+yes} E=${UNSET:+yes} \\
    F=${UNSET:-${SET}-nested} G=a${UNSET}b H="${UNSET:-with space}"
WORKDIR /${SET}/${UNSET:-dir}
RUN pwd > here
"""),
    "ARG before and after FROM": Case("""ARG IMAGE=BASE
ARG GLOBAL=global
FROM ${IMAGE}
RUN echo "before: $GLOBAL" > /seen
ARG GLOBAL
ARG GIVEN=default
ARG KEPT=default
ARG NO_VALUE
RUN echo "$GLOBAL $GIVEN $KEPT ${NO_VALUE-unset}" >> /seen
""", flags=("--build-arg", "GIVEN=from the flag")),
    "ENV wins over ARG": Case("""FROM BASE
ARG VERSION=1
ENV VERSION=${VERSION}.0
RUN echo $VERSION > /seen
LABEL version=$VERSION
""", flags=("--build-arg", "VERSION=7")),
    "the platform's arguments": Case("""FROM --platform=$BUILDPLATFORM BASE
ARG TARGETOS
ARG TARGETARCH
RUN echo $TARGETOS $TARGETARCH > /seen
"""),
    "relative and absolute WORKDIR": Case("""FROM BASE
WORKDIR /one
WORKDIR two/three
RUN pwd > here
WORKDIR ../four
COPY a.txt .
COPY b.txt ../up.txt
WORKDIR "/with space"
RUN pwd > here
""", TREE),
    "USER by name, number and group": Case("FROM BASE\n" + ADD_USERS + """RUN mkdir -m 777 /out
USER app
RUN id -u > /out/name && id -G >> /out/name && echo $HOME >> /out/name
USER 1500:1700
RUN id -g > /out/group
USER 4242:4343
RUN touch /out/stranger
USER root
RUN touch /out/root
USER app:staff
"""),
    "COPY of files": Case("""FROM BASE
COPY a.txt /renamed
COPY a.txt b.txt run.sh private.key /several/
COPY a.txt /home
COPY ./docs/../b.txt /deep/er/file
COPY /notes.md /absolute/
RUN /several/run.sh now > /seen
""", TREE),
    "COPY of directories": Case("""FROM BASE
COPY src /code
COPY src/ /slash/
COPY docs src/lib /merged/
COPY . /all
COPY docs /code
""", TREE),
    "COPY with wildcards": Case("""FROM BASE
COPY *.txt /texts/
COPY ?.txt no*.md /short/
COPY src/*/util.[ch] /utils/
COPY a.tx* optional-* /optional/
COPY src/l?b /contents/
""", TREE),
    "COPY in its JSON form, with odd names": Case("""FROM BASE
COPY ["with space.txt", "/to here/"]
COPY ["naïve ☃", "/unicode"]
COPY odd /odd
""", {"with space.txt": "s", "naïve ☃/日本語.txt": "u", "odd/-dash": "d", "odd/q\"uote": "q",
      "odd/" + "n" * 200 + "/" + "m" * 200: "long", "odd/empty": ""}),
    "COPY with --chown and --chmod": Case("FROM BASE\n" + ADD_USERS + """
COPY --chown=app:staff a.txt /by-name
COPY --chown=55:66 src /by-number/
COPY --chown=77 b.txt /number-alone
COPY --chmod=750 a.txt /mode
COPY --chown=app:extra --chmod=0604 docs/guide.md /home/sandbox/both
""", TREE),
    "COPY of links": Case("""FROM BASE
COPY to-file /followed
COPY to-dir /followed-dir
COPY links /links
""", {**TREE, "to-file": Link("a.txt"), "to-dir": Link("src/lib"), "links/up": Link("../a.txt"),
      "links/absolute": Link("/etc/passwd"), "links/broken": Link("nowhere")}),
    "COPY through a link in the image": Case("""FROM BASE
RUN mkdir -p /real/inner && ln -s /real /absolute && ln -s real/inner /relative
COPY a.txt /absolute/
COPY docs /relative
""", TREE),
    "a .dockerignore with exceptions": Case("FROM BASE\nCOPY . /all\n", {
        **TREE, "node_modules/x/index.js": "x", "src/lib/util.o": "o", "src/main.o": "o",
        "README.md": "r", ".dockerignore": "# a comment\nnode_modules\n**/*.o\n*.md\n!README.md\n"
                                           "/private.key\n\nsrc/empty/\n.dockerignore\n"}),
    "a .dockerignore that lists what to keep": Case("FROM BASE\nCOPY . /all\n", {
        **TREE, ".dockerignore": "*\n!src\n!a.txt\nsrc/lib/*.h\n"}),
    "ADD of archives": Case("""FROM BASE
ADD plain.tar /plain
ADD packed.tar.gz /gzip/
ADD misnamed.bin /xz/
ADD not-an-archive.tar.gz a.txt /kept/
COPY plain.tar /copied/
RUN stat -c %h /plain/pkg/tool > /seen
""", {"plain.tar": ARCHIVE, "packed.tar.gz": gzip.compress(ARCHIVE), "a.txt": "a",
      "misnamed.bin": lzma.compress(ARCHIVE), "not-an-archive.tar.gz": gzip.compress(b"text")}),
    "ADD of URLs": Case("""FROM BASE
ADD WEB/data.bin /named
ADD WEB/data.bin WEB/bundle.tar /into/
ADD --chown=5:6 --chmod=644 WEB/data.bin?query=1 /into/again
"""),
    "stages by name and number": Case("""FROM BASE AS builder
RUN mkdir -p /out/bin && echo built > /out/bin/app && chmod 751 /out/bin/app \\
 && chown 9:10 /out/bin/app && ln -s bin/app /out/link && echo log > /out/a.log
FROM BASE as Other
RUN echo other > /other
FROM BASE
COPY --from=builder /out /app
COPY --from=1 /other /from-number
COPY --from=builder --chown=3:4 /out/*.log out/bin/app /picked/
"""),
    "a stage on a stage": Case("""FROM BASE AS common
ENV SHARED=yes
WORKDIR /app
RUN echo common > common
CMD ["common"]
FROM common AS sibling
ENV SHARED=changed
RUN echo sibling > sibling
FROM common
COPY --from=sibling /app/sibling copied
RUN echo $SHARED > seen
"""),
    "a target, and a stage that is not needed": Case("""FROM BASE AS broken
RUN false
FROM BASE AS wanted
RUN touch /wanted
FROM wanted
RUN touch /later
""", flags=("--target", "wanted")),
    "scratch, and COPY from an image": Case("""FROM scratch
COPY --from=BASE /bin/busybox /bin/busybox
COPY a.txt /
RUN ["/bin/busybox", "touch", "/made"]
ENTRYPOINT ["/bin/busybox"]
""", TREE),
    "CMD and ENTRYPOINT in the exec form": Case("""FROM BASE
CMD ["first"]
CMD ["--port", "80"]
ENTRYPOINT ["/bin/server", "$LITERAL"]
"""),
    "CMD and ENTRYPOINT in the shell form": Case("""FROM BASE
ENTRYPOINT exec server "$PORT"
CMD echo 'a  b' && true
"""),
    "ENTRYPOINT drops the base's CMD": Case('FROM BASE\nENTRYPOINT ["env"]\n'),
    "SHELL": Case("""FROM BASE
SHELL ["/bin/env", "MARK=custom", "/bin/sh", "-euc"]
RUN echo $MARK > /seen
"""),
    "labels, ports, volumes and signals": Case("""FROM BASE
MAINTAINER A Team <team@example.test>
ARG PORT=8080
LABEL one=1 "two words"="a b" org.example.empty=""
LABEL one=replaced multi="first \\
second"
EXPOSE 80 53/udp $PORT/tcp
RUN mkdir /data /cache "/json form"
VOLUME /data /cache
VOLUME ["/json form"]
STOPSIGNAL SIGQUIT
"""),
    "HEALTHCHECK in the shell form": Case(
        "FROM BASE\nHEALTHCHECK --interval=5s --retries=2 CMD wget -q localhost || exit 1\n"),
    "HEALTHCHECK in the exec form": Case('FROM BASE\nHEALTHCHECK CMD ["test", "-e", "/up"]\n'),
    "ONBUILD": Case("""FROM BASE AS parent
ONBUILD COPY a.txt /triggered/
ONBUILD RUN echo ran > /triggered/run
FROM parent
RUN cat /triggered/* > /seen
ONBUILD ENV LATER=1
""", TREE),
    "CRLF, case, and comments within continued lines": Case("""# A comment
  from BASE

run echo one > /seen \\
    # a comment in the middle
    && echo "two # not a comment" >> /seen \\

    && echo thr\\
ee >> /seen
\tEnv\tA=1 \\\x20\x20
    B=2
""".replace("\n", "\r\n")),
    "another escape character": Case("""# escape=`
FROM BASE
RUN echo 'back\\slash' > /seen `
 && echo more >> /seen
"""),
    "a Dockerfile with another name": Case(
        "FROM BASE\nCOPY a.txt /\n", TREE, flags=("-f", "CONTEXT/build/app.Dockerfile")),
    "secret mounts": Case("""FROM BASE
RUN --mount=type=secret,id=token sha256sum /run/secrets/token > /seen \\
 && stat -Lc '%a %u' /run/secrets/token >> /seen
RUN --mount=type=secret,id=token,target=/home/sandbox/.npmrc,uid=1000,mode=0440 \\
    wc -c < /home/sandbox/.npmrc >> /seen && stat -Lc '%a %u' /home/sandbox/.npmrc >> /seen
RUN test ! -s /run/secrets/token && test ! -s /home/sandbox/.npmrc
""", {"token.txt": "s3cret"}, flags=("--secret", "id=token,src=CONTEXT/token.txt")),
    "cache mounts": Case("""FROM BASE
RUN --mount=type=cache,target=/cache echo kept > /cache/file && ls /cache > /seen
RUN --mount=type=cache,target=/cache cat /cache/file >> /seen
RUN mkdir -p /cache && rmdir /cache
"""),
    "bind and tmpfs mounts": Case("""FROM BASE AS tools
RUN mkdir /tools && echo tool > /tools/one
FROM BASE
RUN --mount=type=bind,source=src,target=/mnt-a ls /mnt-a > /seen && cp /mnt-a/main.c /main.c
RUN --mount=type=bind,from=tools,source=/tools,target=/mnt-b cat /mnt-b/one >> /seen
RUN --mount=type=tmpfs,target=/scratch echo gone > /scratch/file && cat /scratch/file >> /seen
""", TREE),
    "RUN reaches the network": Case("FROM BASE\nRUN wget -qO /fetched WEB/data.bin\n"),
    "here-documents in RUN": Case("""FROM BASE
RUN <<EOF
echo one > /seen
# a comment for the shell
echo two >> /seen
EOF
RUN cat > /first <<-'ONE' && cat > /second <<TWO
\t$kept
\tONE
$HOME
TWO
RUN <<END
#!/bin/awk -f
BEGIN { print "awk" > "/interpreted" }
END
""", for_buildah="""FROM BASE
RUN printf 'one\\ntwo\\n' > /seen && echo '$kept' > /first && echo /root > /second \\
 && echo awk > /interpreted
"""),
    "here-documents in COPY": Case("""FROM BASE
ARG NAME=world
COPY <<EOF /greeting
hello "$NAME"
EOF
COPY --chmod=755 <<"one.sh" <<two.txt /bin/
echo $NAME
one.sh
second
two.txt
""", {"greeting": 'hello "world"\n', "one.sh": "echo $NAME\n", "two.txt": "second\n"},
        for_buildah="FROM BASE\nCOPY greeting /\nCOPY --chmod=755 one.sh two.txt /bin/\n"),
    "patterns in variables": Case("""FROM BASE
ARG FILE=app-1.2.3.tar.gz BLANK=
ENV A=${FILE#*-} B=${FILE##*.} C=${FILE%.*} D=${FILE%%.*} E=${FILE/./_} F=${FILE//./_} \\
    G=${BLANK-unset} H=${BLANK+set}
""", for_buildah="""FROM BASE
ENV A=1.2.3.tar.gz B=gz C=app-1.2.3.tar D=app-1 E=app-1_2.3.tar.gz F=app-1_2_3_tar_gz G= H=set
"""),
    "--checksum and --link": Case(f"""FROM BASE
ADD --checksum=sha256:{DATA_DIGEST} WEB/data.bin /checked
COPY --link a.txt /
""", TREE, for_buildah="FROM BASE\nADD WEB/data.bin /checked\nCOPY a.txt /\n"),
}
