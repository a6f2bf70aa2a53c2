FROM base AS parent
ONBUILD RUN echo triggered >/triggered

from parent
run ["/bin/sh", "-c", "echo '$HOME' >/exec-form"]
RUN echo one \
  two \

  three >/continued # This goes to the shell.
RUN mkdir /workspace /home && ls -A /home /tmp >/nothing-added
RUN mkdir -p /gone/deep && touch /gone/deep/file /kept && mkfifo /pipe
RUN rm -r /gone && mkdir /gone && ln /kept /kept-too
ENTRYPOINT exec sleep 1
SHELL ["/bin/sh", "-eu", "-c"]
RUN echo $- >/options
