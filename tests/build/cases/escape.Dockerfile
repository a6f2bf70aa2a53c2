# escape=`
FROM base
ENV FIRST=a `
    NEXT=line
RUN echo "$NEXT" `
    continued >/file
CMD echo shell form
